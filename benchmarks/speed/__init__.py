"""Speed comparisons of lt_tts with other toolkits. docs/performance.md describes the method."""
