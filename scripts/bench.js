import { setUp } from './setup.js';

setUp();
await import('../dist/bench/main.js');
