# The Slack app's manifest. Put the server's NAX_PUBLIC_URL in `request_url`, then create the app from this file.
display_information:
  name: nax
  description: Announces steps that wait for a person, and takes their answers.
features:
  bot_user:
    display_name: nax
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
    request_url: https://nax.example.com/slack/interactions
  org_deploy_enabled: false
  socket_mode_enabled: false
  token_rotation_enabled: false
