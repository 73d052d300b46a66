#!/usr/bin/env bash
# download.sh OWNER/NAME: downloads that model's config.json alone, and prints its folder. Only this needs Python.
set -euo pipefail
# shellcheck source=.setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../.setup/build.sh"

use_python inspect "$source_dir/examples/inspect/requirements.txt"
exec python -B "$source_dir/examples/support/models.py" "$1" config.json
