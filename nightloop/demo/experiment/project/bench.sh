# shellcheck shell=sh
awk 'BEGIN { for (i = 0; i < 6000; i++) print "word" (i < 500 ? i : i * 7 % 250) }' | awk -f distinct.awk
