// A publisher's page: the real prebid.js with its floors module, and two stub bidders.
import pbjs from 'prebid.js';
import 'prebid.js/modules/priceFloors';

const WORTH = { top: 3, side: 1, footer: 0.3 };
const AD_UNITS = Object.keys(WORTH).map((code) => ({
  code,
  mediaTypes: { banner: { sizes: [[300, 250], [300, 600]] } },
  bids: [{ bidder: 'a', params: {} }, { bidder: 'b', params: {} }],
}));

// They bid whatever the floor, so it is prebid.js that rejects the low bids.
function bid(request) {
  const cpm = WORTH[request.adUnitCode] * Math.exp(Math.random() + Math.random() - 1);
  return {
    requestId: request.bidId, cpm: Math.round(cpm * 100) / 100, currency: 'USD', width: 300,
    height: 250, ad: '<p>An ad</p>', creativeId: '1', netRevenue: true, ttl: 300,
  };
}

for (const code of ['a', 'b']) {
  pbjs.registerBidAdapter(null, code, {
    code,
    isBidRequestValid: () => true,
    buildRequests: (requests) => ({ method: 'POST', url: '/bid', data: '{}', requests }),
    interpretResponse: (_, { requests }) => requests.filter(() => Math.random() < 0.8).map(bid),
  });
}

pbjs.setConfig({ performanceMetrics: false });
window.pbjs = pbjs;
window.runAuction = () => pbjs.requestBids({ adUnits: AD_UNITS, timeout: 60000 });
pbjs.processQueue();
