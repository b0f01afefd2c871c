for file in lib/*.sh; do . "./$file"; done

expect() { # what it must print, then the call
  wanted=$1
  shift
  got=$("$@")
  [ "$got" = "$wanted" ] || { echo "$* printed $got, not $wanted"; exit 1; }
}
