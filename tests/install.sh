#!/usr/bin/env bash
# Installs the committed project three ways, outside the checkout. Each runs the README's first
# example and a command.
set -euo pipefail
python=$1 checkout=$PWD scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone -q "$checkout" clone
logged() { "$@" > last.log 2>&1 || { cat last.log; exit 1; }; }
logged make -C clone wheel PYTHON="$python"
awk '/^```python/ {inside = 1; next} inside && /^```/ {exit} inside' clone/README.md > example.py
grep -q 'import labelgraph' example.py

# The environment starts empty, and keeps only labelgraph's own dependencies between the ways.
"$python" -m venv --without-pip env
pip() { clone/.venv-wheel/bin/python -m pip --python env/bin/python "$@"; }

# Runs with no compiler on the path, nor any other program.
bare() { PATH=$scratch/env/bin "$@"; }

use() {
    bare python example.py
    bare python -c "from sklearn.datasets import load_iris
load_iris(as_frame=True).frame.to_csv('iris.csv', index=False)"
    logged bare labelgraph fit iris.csv --label target --output out.csv --method Harmonic --threads 2
    test "$(wc -l < out.csv)" -eq 151
}

bare pip install -q --no-compile clone/dist/*manylinux*.whl
use
test "$(grep -c 'without OpenMP' last.log)" -eq 0
bare python -c "import labelgraph._kernels; print(open('/proc/self/maps').read())" | grep labelgraph.libs/libgomp

pip uninstall -q -y labelgraph
LABELGRAPH_OPENMP=0 logged pip install --verbose --no-compile clone/dist/*.tar.gz
grep 'being built without OpenMP' last.log
use
grep 'was built without OpenMP' last.log
env/bin/labelgraph info | grep 'OpenMP: no'
# Beside the environment, so that they cannot hide a missing dependency later.
pip install -q --no-compile --target testing pytest mpmath
(cd clone && PYTHONPATH=../testing ../env/bin/python -m pytest -q -k "not narrower" \
    tests/kernels tests/linalg tests/graph/test_weights.py)

pip uninstall -q -y labelgraph
pip install -q --no-compile "git+file://$scratch/clone"
use
