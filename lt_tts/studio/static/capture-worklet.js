// Runs on the audio thread, and sends the microphone's samples to the page in blocks.

const BLOCK_LENGTH = 2048;

class Capture extends AudioWorkletProcessor {
  block = new Float32Array(BLOCK_LENGTH);
  length = 0;

  process([channels]) {
    // An audio interface may have its microphone on either channel, so they are averaged.
    const frameCount = channels[0]?.length ?? 0;
    for (let frame = 0; frame < frameCount; frame++) {
      let sum = 0;
      for (const channel of channels) sum += channel[frame];
      this.block[this.length++] = sum / channels.length;
      if (this.length === BLOCK_LENGTH) {
        this.port.postMessage(this.block, [this.block.buffer]);
        this.block = new Float32Array(BLOCK_LENGTH);
        this.length = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
