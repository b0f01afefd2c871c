from nightloop.cli import main

main()
