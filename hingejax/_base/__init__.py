"""What every floor may use: records, array libraries, signatures, and older pickles."""
