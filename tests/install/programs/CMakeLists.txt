# Builds SOURCE, which is in LANGUAGE, against profctl VERSION. The tests set all three.
cmake_minimum_required(VERSION 3.16)
project(worker LANGUAGES ${LANGUAGE})

# Older than the headers need: the package must raise it.
set(CMAKE_CXX_STANDARD 11)

find_package(profctl ${VERSION} REQUIRED)
add_executable(worker ${SOURCE})
target_link_libraries(worker PRIVATE profctl::profctl)
