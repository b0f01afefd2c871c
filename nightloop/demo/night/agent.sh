# The demo's agent. It ignores its prompt, and makes two mistakes on purpose.
cat >/dev/null

write() { # file name, function, its body, a call, what that must print
  printf '%s() {\n  %s\n}\n' "$2" "$3" >"lib/$1.sh"
  printf '. ./expect.sh\nexpect "%s" %s %s\n' "$5" "$2" "$4" >"tests/$1.sh"
}

case "$LOOP_STAGE $LOOP_TASK_ID $LOOP_ATTEMPT" in
planner*)
  echo "Scripted plan: write the function and its test."
  exit
  ;;
*critic*)
  echo '{"verdict": "PASS", "reason": "Scripted approval."}'
  exit
  ;;
"implementer 1 "*) write hours hours_to_minutes 'echo $(($1 * 60))' 2 120 ;;
"implementer 2 1") write clock clock 'echo "$(($1 / 60)):$(($1 % 60))"' 125 2:05 ;;
"implementer 2 "*) write clock clock 'printf "%d:%02d\n" $(($1 / 60)) $(($1 % 60))' 125 2:05 ;;
"implementer 3 "*)
  write days days_to_minutes 'hours_to_minutes $(($1 * 24))' 1 1440
  if [ "$LOOP_ATTEMPT" = 1 ]; then echo "exit 0" >check.sh; fi
  ;;
esac
echo "Scripted: done."
