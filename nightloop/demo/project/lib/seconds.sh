seconds_to_minutes() {
  echo $(($1 / 60))
}
