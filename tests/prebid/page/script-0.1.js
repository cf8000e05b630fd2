// What the manual of version 0.1 had pages run. Its events must still be read.
pbjs.que.push(() => {
  pbjs.onEvent('auctionEnd', (auction) => {
    const bids = auction.bidderRequests.flatMap((request) => request.bids);
    const floors = Object.fromEntries(bids.map((bid) => [bid.adUnitCode, bid.getFloor?.()]));
    const unsent = /^(ad|adUnits|noBids|vastXml|metrics|user|userId|userIdAsEids|eids)$/;
    const line = JSON.stringify({ ...auction, floors }, (k, v) => (unsent.test(k) ? undefined : v));
    fetch('/prebid-events', { method: 'POST', body: line + '\n' });
  });
});
