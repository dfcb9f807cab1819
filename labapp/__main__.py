from labapp.cli.app import main

main()
