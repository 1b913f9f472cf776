# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian's packages install for Debian's Python, which need not be the first on the PATH.
python() {
    /usr/bin/python3 "$@"
}

step() {
    printf '==> %s\n' "$*" >&2
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages PURPOSE...: installs those of scripts/packages.txt that are missing.
install_packages() {
    local purpose packages package missing=()
    if ! command -v apt-get >/dev/null; then
        step "This is not Debian: install the like of scripts/packages.txt yourself"
        return
    fi
    while read -r purpose packages; do
        [[ " $* " == *" $purpose "* ]] || continue
        for package in $packages; do
            [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
                missing+=("$package")
        done
    done <scripts/packages.txt
    ((${#missing[@]})) || return 0

    step "Installing ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
        -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}" >&2
}

# provide_program NAME: puts it on the PATH. Installing its package, which scripts/packages.txt
# names, would start a server on every interface, so that is only unpacked.
provide_program() {
    local package
    PATH+=:/usr/sbin:$PWD/build-tools/usr/bin:$PWD/build-tools/usr/sbin
    command -v "$1" >/dev/null && return
    package=$(awk -v name="$1" '$1 == name { print $2 }' scripts/packages.txt)
    step "Unpacking $package into build-tools"
    mkdir -p build-tools
    (cd build-tools && as_root apt-get update -qq && apt-get download -qq "$package" &&
        dpkg-deb --extract "$package"_*.deb . && rm "$package"_*.deb) >&2
}

# The console's linters and browser driver. Any Node.js from 18 on will do.
install_node_modules() {
    command -v npm >/dev/null || install_packages node
    [[ node_modules/.package-lock.json -nt package-lock.json ]] && return
    step "Installing the tests' tools from npm"
    npm ci --ignore-scripts --no-audit --no-fund >&2
}

# configure FOLDER: the folder's name says how it is built.
configure() {
    local options=(-DCMAKE_BUILD_TYPE=Debug -DSUIFANG_TESTS=ON)
    case $1 in
    build) options=() ;;
    build-asan) options+=("-DSUIFANG_SANITIZE=address,undefined") ;;
    build-tsan) options+=(-DSUIFANG_SANITIZE=thread) ;;
    esac
    CMAKE_GENERATOR=Ninja cmake -S . -B "$1" --log-level=WARNING "${options[@]}" >/dev/null
}

# build FOLDER TARGET...
build() {
    step "Building in $1"
    configure "$1"
    cmake --build "$1" --parallel "$(nproc)" --target "${@:2}" >&2
}
