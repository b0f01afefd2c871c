# shellcheck shell=sh
test "$(printf '%s\n' b a b c a | awk -f distinct.awk)" = 3
