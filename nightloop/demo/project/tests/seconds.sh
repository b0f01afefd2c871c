. ./expect.sh
expect "2" seconds_to_minutes 120
