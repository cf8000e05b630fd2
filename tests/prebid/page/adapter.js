// Sends each whole auctionEnd event, as an analytics adapter does, without its bulkiest parts.
pbjs.que.push(() => {
  pbjs.onEvent('auctionEnd', (auction) => {
    const unsent = /^(ad|adUnits|noBids|vastXml|metrics|user|userId|userIdAsEids|eids)$/;
    const line = JSON.stringify(auction, (key, value) => (unsent.test(key) ? undefined : value));
    fetch('/prebid-events', { method: 'POST', body: line + '\n' });
  });
});
