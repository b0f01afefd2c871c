for test in tests/*.sh; do
  sh "$test" || exit 1
done
