# Sourced by the get-* scripts. Its apt state is private, so nothing is installed system-wide.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{lists/partial,cache/archives/partial}
apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true
  -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache")

# Runs an apt-get command that downloads packages, and unpacks them into $scratch/root.
unpack() (
  cd "$scratch/cache/archives"
  "${apt[@]}" update
  "${apt[@]}" "$@"
  for deb in ./*.deb; do dpkg-deb -x "$deb" "$scratch/root"; done
)
