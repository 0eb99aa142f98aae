from netpoly.cli import main

main()
