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

# The mirror from which this machine's apt takes Debian's own main archive.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Component: main' \
        'Identifier: Packages' | grep -m 1 . ||
        # With no lists yet, apt knows only the sources' own names for their suites.
        apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' \
            'Identifier: Packages' |
        awk '!found && $2 ~ /^(bookworm|trixie|forky|(old)*stable|testing|unstable|sid)$/ {
                 print $1; found = 1 }
             END { exit !found }'
}

# unpack_package PACKAGE SUITE FOLDER. apt is given sources and lists of its own, so this needs no
# root and changes nothing on the machine. It verifies the package against Debian's keyring.
unpack_package() (
    if ! mirror=$(debian_mirror); then
        step "apt has no Debian mirror here: put the program of $1 ($2) on the PATH yourself"
        exit 1
    fi
    mkdir -p "$(dirname "$3")"
    work=$(mktemp -d "$3.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"/{lists/partial,parts}
    touch "$work/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg" \
        "arch=$(dpkg --print-architecture) target=Packages] $mirror $2 main" >"$work/sources.list"
    options=(-qq -o Acquire::Retries=5 -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$work"
        -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts"
        -o Dir::Etc::Preferences="$work/status" -o Dir::Etc::PreferencesParts="$work/parts"
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status")
    # The machine's hooks are about its own lists. This file is read after the one that sets them.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$work/apt.conf"
    cd "$work"
    apt-get -c apt.conf "${options[@]}" --error-on=any update
    apt-get -c apt.conf "${options[@]}" download "$1"
    dpkg-deb --extract "$1"_*.deb root
    mv -T root "$3" || [[ -d $3 ]] # another script may have got there first
)

# provide_program NAME: puts it on the PATH. Installing its package, which scripts/packages.txt
# names, would start a server on every interface, so that is only unpacked. The machine's own may
# be too old, so it is used only where there is no apt.
provide_program() {
    local package suite folder
    read -r package suite < <(awk -v name="$1" '$1 == name { print $2, $3 }' scripts/packages.txt)
    folder=$PWD/build-tools/$package-$suite
    PATH=$folder/usr/bin:$folder/usr/sbin:$PATH
    if [[ -d $folder ]] || { ! debian_mirror &>/dev/null && command -v "$1" >/dev/null; }; then
        return
    fi
    step "Unpacking $package of Debian $suite into build-tools"
    unpack_package "$package" "$suite" "$folder" >&2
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
