from floorcast.features._request cimport Request
from floorcast.pricing._policy cimport Answer


cdef bytes write_response(Request request, const Answer* answers, tuple arm_names, bytes ending)
