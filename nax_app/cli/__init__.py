"""The `nax-app` command. The rules that it applies are in `nax_app.core`."""
