#!/usr/bin/env bash
# Builds the kernels for aarch64 in build/arm, and tests them under qemu-user on two processors.
# Needs Debian's g++-aarch64-linux-gnu and qemu-user. Nothing is installed outside that folder.
set -euo pipefail
python=$1 arm=$PWD/build/arm
root=$arm/root

if [ ! -d "$root" ]; then
    # apt, with a state of its own, fetches Debian's Python for ARM and the libraries that it needs.
    mkdir -p "$arm"/apt/{lists,archives}/partial
    touch "$arm/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$arm/apt" -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6 libgomp1
    for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root.partial"; done
    mv "$root.partial" "$root"
fi
version=$(basename "$(readlink "$root/usr/bin/python3")" | tr -d a-z)

if [ ! "$arm/packages.txt" -nt pyproject.toml ]; then
    "$python" -c "import tomllib
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > "$arm/wanted.txt"
    "$python" -m pip install -q --no-warn-conflicts --upgrade --target "$arm/packages" --python-version "$version" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        -r "$arm/wanted.txt" pytest mpmath
    mv "$arm/wanted.txt" "$arm/packages.txt"
fi

# A copy is built, since other builds use the checkout's folders at the same time.
rm -rf "$arm/source" "$arm/built"
mkdir "$arm/source"
cp -r pyproject.toml setup.py README.md LICENSE cython_ext src "$arm/source"
CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ SETUPTOOLS_EXT_SUFFIX=.so \
    CPPFLAGS="-I$root/usr/include/python$version -idirafter $root/usr/include" \
    "$python" -m pip install -q --no-deps --target "$arm/built" "$arm/source"

# Runs ARM's Python on an emulated processor.
on() {
    PYTHONPATH=$arm/built:$arm/packages PYTHONHOME=$root/usr OMP_WAIT_POLICY=passive \
        qemu-aarch64 -L "$root" -cpu "$1" "$root/usr/bin/python3" "${@:2}"
}
instructions='from labelgraph._kernels import build_info; print(build_info.vector_instructions())'
pytest=(-m pytest -q -p no:cacheprovider -m "not slow and not numba")

# Graviton 2 has dot products, and the Cortex-A72 of a Raspberry Pi 4 has none.
test "$(on neoverse-n1 -c "$instructions")" = "NEON with dot products"
test "$(on cortex-a72 -c "$instructions")" = "NEON"
# Emulation is slow, so of the solver's and the search's tests only enough run to reach each kernel.
solves="(every_solver and (2-0- or 19-0-multilevel)) or (orders_of_magnitude and 30) or quadratic"
searches="finds_the_nearest and not 5100 and not 4000"
on neoverse-n1 "${pytest[@]}" tests/kernels tests/linalg tests/graph/test_search.py \
    -k "kernels or $solves or ($searches)"
on cortex-a72 "${pytest[@]}" tests/kernels/test_pairs.py -k meet
# On all the digits, the README's first example would take over five minutes.
fewer_digits='from sklearn import datasets
digits = datasets.load_digits(return_X_y=True, as_frame=True)
datasets.load_digits = lambda **_: [part[:100] for part in digits]'
example=$(awk '/^```python/ {inside = 1; next} inside && /^```/ {exit} inside' README.md)
on neoverse-n1 -c "$fewer_digits"$'\n'"$example"
