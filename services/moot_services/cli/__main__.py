from moot_services.cli.main import main

main()
