# Prints how many different words there are, given one a line.
function is_new(word,    i, fresh) {
  fresh = 1
  for (i = 1; i <= count; i++) if (seen[i] == word) fresh = 0
  if (fresh) seen[++count] = word
  return fresh
}
{ total += is_new($0) }
END { print total + 0 }
