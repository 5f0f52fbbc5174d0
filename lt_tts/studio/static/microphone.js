// Recording raw samples. MediaRecorder is not used, because it compresses them.

// People start and stop speaking as they press the key, so a take extends beyond both presses.
const LEAD_SECONDS = 0.3;
const TAIL_SECONDS = 0.4;
// Up to about ten seconds of samples can wait while the page is busy.
const MAX_QUEUED_BLOCKS = 1000;
const PROCESSING = ["echoCancellation", "noiseSuppression", "autoGainControl", "voiceIsolation"];

const ERROR_MESSAGES = {
  NotAllowedError:
    "The browser was not allowed to use the microphone. Allow it in the address bar's site settings, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone cannot be opened. Close other programs that use it, and try again.",
};

export class Microphone {
  #stream;
  #context;
  #rate;
  #blocks = [];
  #isRecording = false;

  /** Called with the peak amplitude and the duration of each block of samples. */
  onLevel = () => {};
  /** Called if the microphone is unplugged. */
  onDisconnect = () => {};

  /** Open the device `deviceId`, or the default one if that is null or missing. */
  static async open(deviceId) {
    const constraints = Object.fromEntries(PROCESSING.map((name) => [name, false]));
    const devices = await listDevices();
    if (deviceId && devices.some((device) => device.deviceId === deviceId)) {
      constraints.deviceId = { exact: deviceId };
    }
    const microphone = new Microphone();
    try {
      microphone.#stream = await navigator.mediaDevices.getUserMedia({ audio: constraints });
    } catch (error) {
      throw new Error(ERROR_MESSAGES[error.name] ?? `The microphone cannot be opened (${error}).`);
    }
    await microphone.#connect();
    return microphone;
  }

  async #connect() {
    const [track] = this.#stream.getAudioTracks();
    track.onended = () => this.onDisconnect();
    if (globalThis.MediaStreamTrackProcessor) this.#readTrack(track);
    else await this.#connectWorklet();
  }

  /** Read the track's own samples. Unlike an audio graph, this leaves no gaps on a busy computer. */
  async #readTrack(track) {
    const processor = new MediaStreamTrackProcessor({ track, maxBufferSize: MAX_QUEUED_BLOCKS });
    const reader = processor.readable.getReader();
    for (;;) {
      const { value: data, done } = await reader.read();
      if (done) return;
      this.#rate = data.sampleRate;
      const block = averageChannels(data);
      data.close();
      this.#receive(block);
    }
  }

  async #connectWorklet() {
    // At the device's own rate, the browser does not resample. Long buffers make gaps rarer.
    const options = { sampleRate: this.settings.sampleRate, latencyHint: "playback" };
    this.#context = new AudioContext(options);
    this.#rate = this.#context.sampleRate;
    await this.#context.audioWorklet.addModule("capture-worklet.js");
    const capture = new AudioWorkletNode(this.#context, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = (event) => this.#receive(event.data);
    this.#context.createMediaStreamSource(this.#stream).connect(capture);
  }

  get settings() {
    return this.#stream.getAudioTracks()[0].getSettings();
  }

  /** Whether the browser processes the sound although it was asked not to. */
  get isProcessed() {
    return PROCESSING.some((name) => this.settings[name]);
  }

  /** The duration of the samples that are held. */
  get seconds() {
    return this.#blocks.reduce((total, block) => total + block.length, 0) / this.#rate;
  }

  start() {
    this.#isRecording = true;
  }

  cancel() {
    this.#isRecording = false;
    this.#blocks = [];
  }

  /** End the take, and return it as a WAV file. */
  async stop() {
    await new Promise((resolve) => setTimeout(resolve, 1000 * TAIL_SECONDS));
    const wav = encodeWav(this.#blocks, this.#rate);
    this.cancel();
    return wav;
  }

  close() {
    for (const track of this.#stream.getTracks()) track.stop();
    this.#context?.close();
  }

  #receive(block) {
    this.#blocks.push(block);
    while (!this.#isRecording && this.seconds > LEAD_SECONDS) this.#blocks.shift();
    const peak = block.reduce((highest, sample) => Math.max(highest, Math.abs(sample)), 0);
    this.onLevel(peak, block.length / this.#rate);
  }
}

export async function listDevices() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  return devices.filter((device) => device.kind === "audioinput");
}

function averageChannels(data) {
  const average = new Float32Array(data.numberOfFrames);
  const channel = new Float32Array(data.numberOfFrames);
  for (let planeIndex = 0; planeIndex < data.numberOfChannels; planeIndex++) {
    data.copyTo(channel, { planeIndex, format: "f32-planar" });
    channel.forEach((sample, index) => (average[index] += sample / data.numberOfChannels));
  }
  return average;
}

/** Return a mono WAV file of 32-bit floating-point samples. */
function encodeWav(blocks, rate) {
  const dataBytes = blocks.reduce((total, block) => total + block.byteLength, 0);
  const uint16 = (...values) => Uint16Array.from(values);
  const uint32 = (...values) => Uint32Array.from(values);
  const [floatFormat, channels, bytesPerFrame, bitsPerSample] = [3, 1, 4, 32];
  const header = [
    "RIFF",
    uint32(36 + dataBytes),
    "WAVEfmt ",
    uint32(16),
    uint16(floatFormat, channels),
    uint32(rate, rate * bytesPerFrame),
    uint16(bytesPerFrame, bitsPerSample),
    "data",
    uint32(dataBytes),
  ];
  return new Blob([...header, ...blocks], { type: "audio/wav" });
}
