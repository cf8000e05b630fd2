// A publisher's page: the real prebid.js with its floors, currency and server modules.
import pbjs from 'prebid.js';
import 'prebid.js/modules/currency';
import 'prebid.js/modules/prebidServerBidAdapter';
import 'prebid.js/modules/priceFloors';

// Stub bidders. They answer at once, with whatever visit.js has them bid.
for (const code of window.bidders) {
  pbjs.registerBidAdapter(null, code, {
    code,
    supportedMediaTypes: ['banner', 'video'],
    isBidRequestValid: () => true,
    buildRequests: (requests) => ({ method: 'POST', url: '/bid', data: '{}', requests }),
    interpretResponse: (_, { requests }) => requests.flatMap((request) =>
      window.bidsOf(code, request.adUnitCode, request.mediaTypes, request).map((bid) => ({
        requestId: request.bidId, ad: '<p>An ad</p>', vastUrl: 'https://ads.example/vast',
        creativeId: '1', netRevenue: true, ttl: 300, ...bid,
      }))),
  });
}

pbjs.setConfig({ performanceMetrics: false });
window.pbjs = pbjs;
pbjs.processQueue();
