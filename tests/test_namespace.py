"""What a plain `import hingejax` offers."""

import subprocess
import sys


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_the_documented_modules_load_on_first_use():
    run(
        "import sys, hingejax\n"
        "assert not {'jax', 'sklearn', 'numpy'} & set(sys.modules)\n"
        "for name in 'metrics formats model tagging selection analysis estimators'.split():\n"
        "    assert getattr(hingejax, name).__name__ == f'hingejax.{name}'"
    )


def test_a_star_import_and_help_need_no_scikit_learn_and_replace_no_variable():
    run(
        "import inspect, sys, hingejax\n"
        "sys.modules['sklearn'], model = None, 1\n"
        "from hingejax import *\n"
        "assert model == 1 and ('fit', fit) in inspect.getmembers(hingejax)"
    )
