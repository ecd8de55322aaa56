from ra_opt.cli import main

raise SystemExit(main())
