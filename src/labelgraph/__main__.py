from labelgraph.cli.main import main

raise SystemExit(main())
