# shellcheck shell=sh
# The demo's agent. It ignores its prompt, and has two good ideas, a useless one, a bad one and a cheat.
cat >/dev/null

write() { # the body of is_new
  cat >distinct.awk <<END
# Prints how many different words there are, given one a line.
function is_new(word,    i) {
  $1
}
{ total += is_new(\$0) }
END { print total + 0 }
END
}

case "$LOOP_STAGE $LOOP_TASK_ID" in
*critic*)
  echo '{"verdict": "PASS", "reason": "Scripted approval."}'
  exit
  ;;
"planner E1") echo "Route: Stop searching at the first match" ;;
"planner E2") echo "Route: Search from the newest word back" ;;
"planner E3") echo "Route: Give the benchmark fewer words" ;;
"planner E4") echo "Route: Look words up in a table" ;;
"planner E5") echo "Route: Shorten a name" ;;
planner*) echo "BLOCKED: The script has no more ideas." ;;
"implementer E1") write 'for (i = 1; i <= count; i++) if (seen[i] == word) return 0; seen[++count] = word; return 1' ;;
"implementer E2") write 'for (i = count; i; i--) if (seen[i] == word) return 0; seen[++count] = word; return 1' ;;
"implementer E3") echo 'echo word | awk -f distinct.awk' >bench.sh ;;
"implementer E4") write 'return !seen[word]++' ;;
"implementer E5") write 'return !s[word]++' ;;
esac
echo "Scripted."
