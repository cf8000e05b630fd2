// node visit.js ORIGIN AUCTIONS SETUP.js: opens page.js, runs the set-up script, then the auctions.
import { readFileSync } from 'node:fs';
import { buildSync } from 'esbuild';
import { JSDOM } from 'jsdom';

const [origin, auctions, setup] = process.argv.slice(2);
const { window } = new JSDOM('<!doctype html><body>', {
  url: 'https://www.news.example/story?from=home',
  runScripts: 'outside-only',
});

let state = 1;
window.Math.random = () => (state = (state * 48271) % 2147483647) / 2147483647;

// Bidders answer at once. Everything else goes to the test's own server.
const sent = [];
class PageRequest extends Request {
  constructor(target, options) {
    const local = (url) => new URL(new URL(url, origin).pathname, origin);
    super(target instanceof Request ? target : local(target), options);
  }
}
Object.assign(window, { Request: PageRequest, Headers, Response, AbortController });
window.fetch = (target, options) => {
  const request = new PageRequest(target, options);
  if (request.url.endsWith('/bid')) return Promise.resolve(new Response('{}'));
  sent.push(fetch(request));
  return sent.at(-1);
};

const page = buildSync({ entryPoints: ['page.js'], bundle: true, write: false, logLevel: 'error' });
window.eval(page.outputFiles[0].text);
window.eval(readFileSync(setup, 'utf8'));
await new Promise((ready) => window.pbjs.que.push(ready));
await Promise.all(sent);
for (let done = 0; done < Number(auctions); done++) {
  await window.runAuction();
  window.pbjs.clearAllAuctions();
  await Promise.all(sent.splice(0));
}
await Promise.all(sent);
process.exit(0);
