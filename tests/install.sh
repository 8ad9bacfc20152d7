#!/usr/bin/env bash
# Installs the committed project three ways, each into an empty environment, and uses it there.
set -euo pipefail
python=$1 checkout=$PWD scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone -q "$checkout" clone
"$python" -m build --outdir dist clone > build.log || { cat build.log; exit 1; }
awk '/^```python/ {inside = 1; next} inside && /^```/ {exit} inside' clone/README.md > example.py

use() {
    rm -rf env
    "$python" -m venv --without-pip env
    "$python" -m pip --python env/bin/python install -q --no-compile "$@"
    env/bin/python example.py
    env/bin/python -c "from sklearn.datasets import load_iris
load_iris(as_frame=True).frame.to_csv('iris.csv', index=False)"
    env/bin/labelgraph fit iris.csv --label target --output out.csv --method Harmonic
    test "$(wc -l < out.csv)" -eq 151
}

use dist/*.whl
use "git+file://$scratch/clone"
LABELGRAPH_OPENMP=0 use dist/*.tar.gz pytest mpmath
env/bin/labelgraph info | grep 'OpenMP: no'
cd clone && ../env/bin/python -m pytest -q tests/kernels tests/linalg tests/graph/test_weights.py \
    -k "not narrower"
