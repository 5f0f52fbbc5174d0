# Put the variables in deploy/.env. docs/serving.md describes them.
name: lt-tts

services:
  lt-tts:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      ${LT_TTS_VOICES:-piper:en_US-ljspeech-medium} --wyoming-port 10200 --wyoming-host 0.0.0.0
    environment:
      LT_TTS_API_KEY: ${LT_TTS_API_KEY:?Choose a key for the speech API, and put it in deploy/.env}
    # Docker's published ports bypass most firewalls, so each stays on this machine until it is
    # given another address. Wyoming has no key.
    ports:
      - ${LT_TTS_ADDRESS:-127.0.0.1}:8000:8000
      - ${LT_TTS_WYOMING_ADDRESS:-127.0.0.1}:10200:10200
    volumes:
      - cache:/cache
      - ./voices:/voices:ro
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  cache:
