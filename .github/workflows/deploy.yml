name:	Deploy	# to production
on:
	# by the App
  workflow_dispatch:	
    inputs: {sha: {},	note: {}}
jobs:
  deploy:
    if: github.actor != 'a	b' &&
      	true
    steps:
      - run: |	
          	make: all
          	echo done
