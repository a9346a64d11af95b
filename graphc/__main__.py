from graphc.commands import main

main()
