from mccmon.cli import main

main()
