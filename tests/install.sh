#!/usr/bin/env bash
# Installs the committed project three ways, outside the checkout. Each runs the README's first
# example and a command.
set -euo pipefail
python=$1 checkout=$PWD scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone -q "$checkout" clone
"$python" -m venv tools
tools/bin/python -m pip install -q build
build() { tools/bin/python -m build "$@" --outdir dist clone > build.log 2>&1 || { cat build.log; exit 1; }; }
awk '/^```python/ {inside = 1; next} inside && /^```/ {exit} inside' clone/README.md > example.py
grep -q 'import labelgraph' example.py

# The environment starts empty, and keeps only labelgraph's own dependencies between the ways.
"$python" -m venv --without-pip env
pip() { tools/bin/python -m pip --python env/bin/python -q "$@"; }

use() {
    pip install --no-compile "$1"
    env/bin/python example.py
    env/bin/python -c "from sklearn.datasets import load_iris
load_iris(as_frame=True).frame.to_csv('iris.csv', index=False)"
    env/bin/labelgraph fit iris.csv --label target --output out.csv --method Harmonic
    test "$(wc -l < out.csv)" -eq 151
}

build --sdist
LABELGRAPH_OPENMP=0 use dist/*.tar.gz
env/bin/labelgraph info | grep 'OpenMP: no'
# Beside the environment, so that they cannot hide a missing dependency later.
pip install --no-compile --target testing pytest mpmath
(cd clone && PYTHONPATH=../testing ../env/bin/python -m pytest -q -k "not narrower" \
    tests/kernels tests/linalg tests/graph/test_weights.py)

pip uninstall -y labelgraph
build --wheel
use dist/*.whl

pip uninstall -y labelgraph
use "git+file://$scratch/clone"
