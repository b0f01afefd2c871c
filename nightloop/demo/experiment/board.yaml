objective: Count distinct words faster

metric:
  name: time
  command: sh bench.sh
  read: time
  direction: lower
  repeats: 8
  min_gain: 10%

files: [distinct.awk]
verify: sh test.sh

guardrails:
  - name: lines
    command: wc -l < distinct.awk
    max: 20

forbidden_shortcuts:
  - Measuring less work

quota: 10
allow_write: true
