#!/bin/sh
# Installs, where they are missing, the servers that the demo and the tests start: Postgres and Azurite.
# One that cannot be installed is reported; the demo then does without it.
# With "browser", also the Chromium in which a test opens the report.
# Usage: install-services.sh VENV AZURITE_PACKAGE [browser]
set -u
venv=$1

debian() {
    command -v apt-get >/dev/null || return 1
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    echo "Installing Debian's $*"
    $as_root apt-get update -qq && $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

if ! command -v initdb >/dev/null && ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    debian postgresql || echo "Postgres is missing. Install it, with initdb on the PATH." >&2
fi

if ! command -v azurite >/dev/null && [ ! -x "$venv/node_modules/.bin/azurite" ]; then
    command -v npm >/dev/null || debian npm
    echo "Installing $2"
    npm install --silent --no-audit --no-fund --no-package-lock --prefix "$venv" "$2" ||
        echo "Azurite is missing. Install Node.js, then run make setup again." >&2
fi

if [ "${3:-}" = browser ] && ! command -v chromium >/dev/null; then
    debian chromium || echo "Chromium is missing. Install it, with chromium on the PATH." >&2
fi
