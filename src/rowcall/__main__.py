from rowcall.cli.app import main

main()
