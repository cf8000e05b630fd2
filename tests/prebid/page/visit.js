// node visit.js < VISITS.json: opens page.js once for each visit, and prints what each one sent.
// Every request is answered here, so nothing leaves the process.
import { readFileSync } from 'node:fs';
import { buildSync } from 'esbuild';
import { JSDOM } from 'jsdom';

const page = buildSync({ entryPoints: ['page.js'], bundle: true, write: false, logLevel: 'error' });

function randomFrom(seed) {
  let state = 12345 + 7919 * seed;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

// Each bidder may bid in each format. It ignores the floor, unless the visit lists it under `meet`.
function bidder(visit, made) {
  const random = randomFrom(visit.seed + 1000);
  return (name, code, mediaTypes, request) => Object.entries(mediaTypes).flatMap(([mediaType, medium]) => {
    if (random() > visit.bidRate) return [];
    const sizes = medium.sizes || medium.playerSize;
    const [width, height] = sizes[Math.floor(random() * sizes.length)];
    const worth = (visit.worth[code] ?? 1) * (mediaType === 'video' ? 4 : 1);
    let cpm = Math.round(worth * Math.exp(random() + random() - 1) * 100) / 100;
    const floor = request.getFloor?.({ mediaType, size: [width, height] })?.floor;
    if (visit.meet.includes(name) && floor > cpm && floor < 3 * cpm) cpm = floor;
    const currency = visit.currencies[name] ?? 'USD';
    made.at(-1).push({ bidder: name, code, mediaType, size: `${width}x${height}`, cpm, currency, floor });
    return [{ cpm, currency, mediaType, width, height }];
  });
}

// What Prebid Server would answer. A stored request has the bidders `s` and `t`.
function serverAnswer(request, visit, bidsOf) {
  const seatbid = request.imp.flatMap((imp) => {
    const named = Object.keys(imp.ext.prebid.bidder ?? {});
    const { mediaTypes } = visit.adUnits.find((unit) => unit.code === imp.id);
    return (named.length ? named : ['s', 't']).map((seat) => ({
      seat,
      bid: bidsOf(seat, imp.id, mediaTypes, {}).map(({ cpm, width, height, mediaType }) => ({
        id: '1', impid: imp.id, price: cpm, w: width, h: height, adm: '<p>An ad</p>', crid: '1',
        nurl: 'https://ads.example/vast', ext: { prebid: { type: mediaType } },
      })),
    }));
  });
  return { id: request.id, cur: 'USD', seatbid };
}

async function open(visit) {
  const { window } = new JSDOM('<!doctype html><body>', { url: visit.url, runScripts: 'outside-only' });
  const events = [], made = [], toServer = [];
  window.Math.random = randomFrom(visit.seed);
  window.bidders = visit.bidders;
  window.bidsOf = bidder(visit, made);
  class PageRequest extends Request {
    constructor(target, options) {
      super(target instanceof Request ? target : new URL(target, visit.url), options);
    }
  }
  Object.assign(window, { Request: PageRequest, Headers, Response, AbortController });
  window.fetch = async (target, options) => {
    if (target === '/prebid-events') return events.push(options.body);
    const request = new PageRequest(target, options);
    const answer = (body) => new Response(JSON.stringify(body));
    if (request.url.endsWith('/floors.json')) {
      return visit.floors ? answer(visit.floors) : new Response('', { status: 404 });
    }
    if (!request.url.endsWith('/openrtb2/auction')) return answer({});
    toServer.push(await request.json());
    return answer(serverAnswer(toServer.at(-1), visit, window.bidsOf));
  };

  window.eval(page.outputFiles[0].text);
  for (const script of visit.scripts) window.eval(script);
  await new Promise((ready) => window.pbjs.que.push(ready));
  for (let done = 0; done < visit.auctions; done++) {
    made.push([]);
    const country = visit.countries[done % visit.countries.length];
    const adUnits = visit.inTurn ? [visit.adUnits[done % visit.adUnits.length]] : visit.adUnits;
    const options = { adUnits, ortb2: { device: { geo: { country } } } };
    await window.pbjs.requestBids({
      ...window.JSON.parse(JSON.stringify(options)), timeout: 60000, auctionId: visit.auctionId,
    });
    window.pbjs.clearAllAuctions();
    // The tests tell auctions apart by their times.
    await new Promise((later) => setTimeout(later, 2));
  }
  return { events, made, toServer };
}

const results = [];
for (const visit of JSON.parse(readFileSync(0, 'utf8'))) results.push(await open(visit));
process.stdout.write(JSON.stringify(results), () => process.exit(0));
