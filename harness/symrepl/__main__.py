from symrepl._cli.app import main

main()
