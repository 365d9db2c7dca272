from dabo.cli import main

main()
