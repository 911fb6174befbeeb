from nax_app.cli.main import app

app(prog_name="nax-app")
