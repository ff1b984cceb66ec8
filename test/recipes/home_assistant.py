"""Home Assistant's core with its MQTT integration. Takes the set-up form as JSON, and prints each change of state."""

import asyncio
import json
import sys
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component


async def main(folder, form):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    for component, config in {"homeassistant": {}, "http": {"server_host": ["127.0.0.1"]}}.items():
        assert await async_setup_component(hass, component, {component: config})

    @core.callback
    def show(event):
        state = event.data["new_state"]
        print(state.entity_id, state.state, state.attributes.get("unit_of_measurement"))

    hass.bus.async_listen("state_changed", show)
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    result = await hass.config_entries.flow.async_configure(flow["flow_id"], form)
    assert result["type"] == "create_entry", result.get("errors")

    while line := await asyncio.to_thread(sys.stdin.readline):
        await hass.services.async_call("mqtt", "publish", json.loads(line), blocking=True)


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
