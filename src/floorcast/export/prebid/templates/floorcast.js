// Reports each Prebid.js auction in the form that `floorcast import prebid` reads.
//
//   pbjs.setConfig({ floors: { additionalSchemaFields: floorcast.fields, ... } });
//   floorcast.report(pbjs, '/prebid-events');
window.floorcast = (() => {
  const BID_KEYS = [
    'adUnitCode', 'bidderCode', 'adapterCode', 'cpm', 'currency', 'dealId',
    'mediaType', 'width', 'height', 'status', 'rejectionReason',
  ];
  const BID_FLOOR_KEYS = ['floorValue', 'floorCurrency', 'cpmAfterAdjustments'];

  // Fields that Prebid Server has and Prebid.js lacks, spelled as the server spells them.
  const fields = {
    bidder: (request) => request?.bidder,
    country: (request) => request?.ortb2?.device?.geo?.country,
    deviceType: () => {
      if (/Phone|Android.*Mobile|Mobile.*Android/i.test(navigator.userAgent)) return 'phone';
      const tablet = /tablet|iPad|touch.*Windows NT|Windows NT.*touch|Android/i;
      return tablet.test(navigator.userAgent) ? 'tablet' : 'desktop';
    },
  };

  const pick = (object, keys) => object && Object.fromEntries(keys.map((k) => [k, object[k]]));

  function sizesOf(medium) {
    const sizes = medium?.sizes || medium?.playerSize || [];
    const pairs = (Array.isArray(sizes[0]) ? sizes : [sizes]).filter((size) => size.length === 2);
    return pairs.length ? pairs : ['*'];
  }

  // The floor of each format and size that a bidder is offered.
  function formatFloors(getFloor, request) {
    return Object.entries(request.mediaTypes || {}).flatMap(([mediaType, medium]) =>
      sizesOf(medium).map((size) => {
        const { floor = 0, currency = '' } = getFloor.call(request, { mediaType, size }) || {};
        return [mediaType, size === '*' ? size : size.join('x'), floor, currency];
      }));
  }

  // getFloor() undoes a bidder's adjustment, and the log needs floors on the basis of adjusted bids.
  function withoutAdjustments(pbjs, read) {
    const settings = pbjs.bidderSettings;
    pbjs.bidderSettings = {};
    try {
      return read();
    } finally {
      pbjs.bidderSettings = settings;
    }
  }

  // What the page's own floor fields are for an ad unit, where that is the same for all its bidders.
  function pageFields(pbjs, code, requests) {
    const slot = window.googletag?.pubads?.().getSlots()
      .find((each) => each.getSlotElementId() === code || each.getAdUnitPath() === code);
    const found = { gptSlot: slot?.getAdUnitPath() };
    const defined = pbjs.getConfig('floors')?.additionalSchemaFields || {};
    for (const [name, read] of Object.entries(defined)) {
      try {
        const values = new Set(requests.map((request) => String(read(request, {}) || '*')));
        if (name !== 'bidder' && values.size === 1) [found[name]] = values;
      } catch (needsABid) {
        // Such a field is no property of the ad unit.
      }
    }
    return found;
  }

  // All that a row's floor and fields come from. It is read before anybody bids.
  function describe(pbjs, auction) {
    const configured = auction.adUnits.flatMap((unit) => unit.bids || []);
    const getFloor = configured.find((bid) => bid.getFloor)?.getFloor;
    // In a fixed order, a page's auctions read alike, and the import reads them only once.
    const order = (request) => JSON.stringify([request.adUnitCode, request.bidder]);
    const requests = auction.bidderRequests.flatMap((each) => each.bids)
      .sort((a, b) => (order(a) > order(b)) - (order(a) < order(b)));
    const sent = new Set();
    const once = (code, value) => {
      const key = JSON.stringify([code, value]);
      return sent.has(key) ? undefined : sent.add(key) && value;
    };
    const bidRequests = requests.map((request) => {
      const { adUnitCode: code, ortb2Imp: imp = {}, floorData } = request;
      const ext = {
        gpid: imp.ext?.gpid,
        data: pick(imp.ext?.data, ['adserver', 'pbadslot']),
        prebid: pick(imp.ext?.prebid, ['storedrequest']),
      };
      const ortb2Imp = { ...pick(imp, ['tagid', 'bidfloor', 'bidfloorcur']), ext };
      return {
        bidder: request.bidder,
        adUnitCode: code,
        mediaTypes: once(code, Object.fromEntries(Object.entries(request.mediaTypes || {}).map(
          ([name, medium]) => [name, pick(medium, ['sizes', 'playerSize', 'pos', 'placement'])]))),
        ortb2Imp: imp.bidfloor ? ortb2Imp : once(code, ortb2Imp),
        floorData: floorData?.noFloorSignaled ? floorData : undefined,
        formatFloors: getFloor && formatFloors(getFloor, request),
      };
    });
    const codes = [...new Set(requests.map((request) => request.adUnitCode))];
    const { ortb2, refererInfo } = auction.bidderRequests[0];
    const device = ortb2?.device;
    return {
      auctionId: auction.auctionId,
      timestamp: auction.timestamp,
      floorData: configured.find((bid) => bid.floorData)?.floorData,
      pageFields: Object.fromEntries(codes.map((code) =>
        [code, pageFields(pbjs, code, requests.filter((each) => each.adUnitCode === code))])),
      bidderRequests: [{
        refererInfo: pick(refererInfo, ['page', 'referer', 'topmostLocation']),
        ortb2: {
          ...pick(ortb2, ['site', 'app']),
          device: device && {
            ...pick(device, ['ua', 'sua', 'os', 'devicetype', 'connectiontype']),
            geo: pick(device.geo, ['country', 'region']),
          },
        },
      }],
      bidRequests,
    };
  }

  function summary(bid) {
    return { ...pick(bid, BID_KEYS), floorData: pick(bid.floorData, BID_FLOOR_KEYS) };
  }

  // Posts one line of JSON to `url` at the end of each auction.
  function report(pbjs, url) {
    // Pages may give many auctions one id, so each is known by its first request.
    const started = new WeakMap();
    pbjs.onEvent('auctionInit', (auction) => {
      const [first] = auction.bidderRequests;
      if (first) started.set(first, withoutAdjustments(pbjs, () => describe(pbjs, auction)));
    });
    pbjs.onEvent('auctionEnd', (auction) => {
      const event = started.get(auction.bidderRequests[0]);
      if (!event) return;
      event.bidsReceived = auction.bidsReceived.map(summary);
      event.bidsRejected = (auction.bidsRejected || []).map(summary);
      fetch(url, { method: 'POST', body: JSON.stringify(event) + '\n' }).catch(() => {});
    });
  }

  return { fields, report };
})();
