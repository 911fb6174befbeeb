"""Commands for the server's host."""

import typer

from nax_app.cli.console import fail

commands = typer.Typer()


@commands.command(rich_help_panel="On the server")
def serve() -> None:
    """Run the App. With no credentials, print a link that creates it on GitHub."""
    import asyncio

    from sqlalchemy.exc import SQLAlchemyError

    from nax_app.store.migrations import NewerDatabase
    from nax_app.web import logs, server
    from nax_app.web.settings import SettingsError, load_settings

    try:
        settings = load_settings()
        logs.configure(settings.log_level)
        asyncio.run(server.serve(settings, typer.echo))
    except (SettingsError, NewerDatabase) as error:
        fail(str(error))
    except SQLAlchemyError as error:
        fail(
            f"The database cannot be opened: {getattr(error, 'orig', error)}. Check NAX_DATABASE_URL and NAX_DATA_DIR."
        )
    except OSError as error:
        fail(f"The server cannot start: {error}. Check NAX_HOST, NAX_PORT, NAX_DATA_DIR and NAX_DATABASE_URL.")
