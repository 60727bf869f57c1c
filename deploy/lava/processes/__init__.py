"""Our own Lava processes. Lava executes every file beside a process, so nothing else lives here."""

from oddspike.deploy.lava.adapter import import_lava

import_lava(conv=False)
