# shellcheck shell=bash
# Finds or installs the programs that the tests and the benchmark need. Sourced, not run.

fail() {
    printf 'error: %s\nfix: %s\n' "$1" "$2" >&2
    exit 1
}

# Installs Debian packages, or says that $1 is missing where it cannot.
install_packages() {
    local what=$1 sudo=()
    shift
    command -v apt-get >/dev/null || fail "$what is missing" "install it (on Debian: $*)"
    if [[ $(id -u) != 0 ]]; then
        command -v sudo >/dev/null || fail "$what is missing" "as root: apt-get install $*"
        sudo=(sudo)
    fi
    echo "installing $*" >&2
    [[ -n ${has_package_lists:-} ]] || "${sudo[@]}" apt-get update -qq >&2
    has_package_lists=yes
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# need_program PROGRAM PACKAGE
need_program() {
    command -v "$1" >/dev/null || install_packages "$1" "$2"
}

need_compilers() {
    command -v cargo >/dev/null || fail "cargo is missing" "install Rust from https://rustup.rs"
    need_program cc build-essential
    # The rest is for librdkafka.
    need_program c++ build-essential
    need_program make make
    need_program pkg-config pkg-config
    [[ $(uname) != Linux ]] || pkg-config --exists openssl || install_packages "OpenSSL's headers" libssl-dev
}

# The page's linters, and axe for its tests. Building Rowcast needs none of them.
need_page_tools() {
    need_program npm npm
    [[ crates/manager/node_modules -nt crates/manager/package-lock.json ]] ||
        npm ci --prefix crates/manager --ignore-scripts --no-audit --no-fund >&2
}

debian_postgres_bin() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1 | sed 's|/initdb$||' || true
}

# Exports ROWCAST_TEST_POSTGRES_BIN, the directory of initdb and postgres.
need_postgres() {
    if [[ -z ${ROWCAST_TEST_POSTGRES_BIN:-} ]]; then
        if [[ -z $(debian_postgres_bin) ]]; then
            command -v apt-get >/dev/null || fail "no PostgreSQL server was found" \
                "install PostgreSQL 14 or later, and set ROWCAST_TEST_POSTGRES_BIN to the directory of its initdb"
            install_packages PostgreSQL postgresql
        fi
        ROWCAST_TEST_POSTGRES_BIN=$(debian_postgres_bin)
    fi
    [[ -x $ROWCAST_TEST_POSTGRES_BIN/initdb ]] || fail "there is no initdb in $ROWCAST_TEST_POSTGRES_BIN" \
        "set ROWCAST_TEST_POSTGRES_BIN to the directory of PostgreSQL's initdb"
    export ROWCAST_TEST_POSTGRES_BIN
}

# conda_bin ENVIRONMENT PACKAGE PROGRAM: prints the directory of a server from conda-forge, which it installs if need be.
conda_bin() {
    # Not under the home directory: for root, the server runs as an account that cannot read that.
    local servers
    servers=${TMPDIR:-/var/tmp}/rowcast-test-servers-$(id -u)
    mkdir -p "$servers"
    [[ -O $servers ]] || fail "$servers belongs to another user" "remove it, or set TMPDIR"
    if [[ ! -x $servers/$1/bin/$3 ]]; then
        micromamba create --yes --quiet --prefix "$servers/$1" --override-channels --channel conda-forge "$2" >&2 ||
            fail "$2 cannot be installed" "install micromamba, and check that it reaches conda-forge"
    fi
    echo "$servers/$1/bin"
}
