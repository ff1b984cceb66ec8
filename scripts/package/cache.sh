# shellcheck shell=bash
# Build stages that are kept between runs, in the user's cache folder.

cache=${EDGEBRIDGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/edgebridge}

# Prints a short hash of the contents of the files and folders given.
fingerprint() {
  find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat | sha256sum | cut -c1-16
}

# cached NAME KEY COMMAND…: prints the folder of a stage, after running `COMMAND… FOLDER` to fill it if KEY is new.
cached() (
  set -e
  name=$1 folder=$cache/$1-$2
  shift 2
  mkdir -p "$cache"
  exec 9>"$cache/$name.lock"
  flock 9
  if [ ! -d "$folder" ]; then
    rm -rf --one-file-system "$folder.partial"
    mkdir "$folder.partial"
    "$@" "$folder.partial" >&2
    find "$cache" -maxdepth 1 -name "$name-*" ! -path "$folder.partial" -exec rm -rf --one-file-system {} +
    mv "$folder.partial" "$folder"
  fi
  echo "$folder"
)
